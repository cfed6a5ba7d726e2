terraform import k3spki_certificate.apiserver prod-etcd/apiserver
