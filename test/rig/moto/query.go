package moto

import (
	"net/http"
	"regexp"
	"slices"
)

// Query is [Proxy.Do] for a service that takes a form, such as "ec2" or "autoscaling". It returns the reply's XML.
func (p *Proxy) Query(service, form string) string {
	p.t.Helper()
	out := p.forward(parse(http.MethodPost, "/", http.Header{
		"Authorization": {"AWS4-HMAC-SHA256 Credential=console/20200101/" + Region + "/" + service + "/aws4_request, SignedHeaders=host, Signature=0"},
		"Content-Type":  {"application/x-www-form-urlencoded"},
	}, []byte(form)))
	if out.status != http.StatusOK {
		p.t.Fatalf("%s on moto: status %d: %s", form, out.status, out.body)
	}
	return string(out.body)
}

// EC2 makes a call, and returns the ids in its reply that have a prefix such as "subnet". There must be one.
func (p *Proxy) EC2(form, prefix string) []string {
	p.t.Helper()
	reply := p.Query("ec2", "Version=2016-11-15&"+form)
	ids := regexp.MustCompile(`\b`+prefix+`-[0-9a-f]{8,}`).FindAllString(reply, -1)
	if len(ids) == 0 {
		p.t.Fatalf("%s gave no %s: %s", form, prefix, reply)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
