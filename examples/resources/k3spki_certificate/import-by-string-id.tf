import {
  to = k3spki_certificate.apiserver
  id = "prod-etcd/apiserver"
}
