variable "issuer_key" {
  description = "The issuing CA's key. Only a run that makes a generation needs it."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

resource "k3spki_cluster_ca" "under_company" {
  cluster = "payments"

  issuer = {
    certificate_pem    = file("${path.module}/company-chain.pem")
    private_key_pem_wo = var.issuer_key
  }
}
