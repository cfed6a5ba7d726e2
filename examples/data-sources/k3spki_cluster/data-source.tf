# In a configuration other than the one that manages the cluster's identity.
data "k3spki_cluster" "prod" {
  cluster = "prod"
}

output "server_ca" {
  value = data.k3spki_cluster.prod.bundles["server"]
}
