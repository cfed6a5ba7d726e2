// Command pod is a stand-in for a workload that reads its service account's ca.crt
// once, as client-go does before v0.36. It calls the URL in its argument every
// second, and prints the outcome whenever that changes.
//
// Without an argument it only waits, which makes it the image of a pod's sandbox too.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"
)

const accountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

func main() {
	for len(os.Args) < 2 {
		time.Sleep(time.Hour)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(read("ca.crt"))
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	client := &http.Client{Transport: transport, Timeout: 10 * time.Second}

	last := ""
	for range time.Tick(time.Second) {
		outcome := call(client, os.Args[1])
		if outcome != last {
			fmt.Println(outcome)
		}
		last = outcome
	}
}

func read(name string) []byte {
	content, err := os.ReadFile(accountDir + name)
	if err != nil {
		log.Fatal(err)
	}
	return content
}

func call(client *http.Client, url string) string {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		log.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+string(read("token")))
	response, err := client.Do(request)
	if err != nil {
		return err.Error()
	}
	_ = response.Body.Close()
	return response.Status
}
