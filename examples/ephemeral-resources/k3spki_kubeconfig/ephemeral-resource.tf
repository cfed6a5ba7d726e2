resource "k3spki_cluster_ca" "this" {
  cluster = "prod"
}

ephemeral "k3spki_kubeconfig" "deployer" {
  cluster  = "prod"
  server   = "https://k8s.example.com:6443"
  user     = "terraform"
  groups   = ["system:masters"]
  wait_for = [k3spki_cluster_ca.this.stored.checksum]
}

# The results are named as the kubernetes and helm providers' arguments:
#
# provider "kubernetes" {
#   host                   = ephemeral.k3spki_kubeconfig.deployer.host
#   cluster_ca_certificate = ephemeral.k3spki_kubeconfig.deployer.cluster_ca_certificate
#   client_certificate     = ephemeral.k3spki_kubeconfig.deployer.client_certificate
#   client_key             = ephemeral.k3spki_kubeconfig.deployer.client_key
# }
