resource "k3spki_cluster_ca" "this" {
  cluster = "prod"
}

# The lineage is unknown only before the first apply, so the plan of a rotation
# reaches the cluster. Keep it in a local: with a direct reference or depends_on,
# OpenTofu makes no kubeconfig in any plan that changes the CA.
locals {
  ca_lineage = k3spki_cluster_ca.this.stored.lineage
}

ephemeral "k3spki_kubeconfig" "deployer" {
  cluster  = "prod"
  server   = "https://k8s.example.com:6443"
  user     = "terraform"
  groups   = ["system:masters"]
  wait_for = [local.ca_lineage]
}

# The results are named as the kubernetes and helm providers' arguments:
#
# provider "kubernetes" {
#   host                   = ephemeral.k3spki_kubeconfig.deployer.host
#   cluster_ca_certificate = ephemeral.k3spki_kubeconfig.deployer.cluster_ca_certificate
#   client_certificate     = ephemeral.k3spki_kubeconfig.deployer.client_certificate
#   client_key             = ephemeral.k3spki_kubeconfig.deployer.client_key
# }
