resource "k3spki_cluster_ca" "this" {
  cluster    = "prod"
  generation = 1 # raise it by one to rotate
}

output "certificate_authority_data" {
  value = k3spki_cluster_ca.this.certificate_authority_data
}
