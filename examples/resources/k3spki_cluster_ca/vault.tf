resource "k3spki_cluster_ca" "under_vault" {
  cluster = "payments"

  issuer = {
    certificate_pem = file("${path.module}/company-chain.pem")
    vault_mount     = "pki_int" # or kms_key_id = "alias/issuing-ca"
  }
}
