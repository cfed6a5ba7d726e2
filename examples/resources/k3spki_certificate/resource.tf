resource "k3spki_cluster_ca" "etcd" {
  cluster      = "prod-etcd"
  distribution = "etcd"
}

# Hosts get it with: k3spki install --role etcd-client --certificate apiserver
resource "k3spki_certificate" "apiserver" {
  cluster       = k3spki_cluster_ca.etcd.cluster
  ca_generation = k3spki_cluster_ca.etcd.generation
  name          = "apiserver"
  ca            = "etcd"
  usages        = ["client"]
  validity      = "90d"
}

# For a member that is not to hold the CA's key.
resource "k3spki_certificate" "witness" {
  cluster       = k3spki_cluster_ca.etcd.cluster
  ca_generation = k3spki_cluster_ca.etcd.generation
  name          = "witness"
  ca            = "etcd"
  dns_names     = ["witness.example.com", "localhost"]
  ip_addresses  = ["10.0.3.10", "127.0.0.1"]
}
