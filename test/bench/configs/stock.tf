# A comparable identity from the general providers, at 30 resources a cluster: a
# root, an issuer under it, k3s's five CAs, a service key, two K10 tokens, and a
# secret each for servers, for agents and for the keys above the five.

terraform {
  required_providers {
    aws    = { source = "hashicorp/aws" }
    local  = { source = "hashicorp/local" }
    random = { source = "hashicorp/random" }
    tls    = { source = "hashicorp/tls" }
  }
}

# Its calls at start-up are turned off, in its favour.
provider "aws" {
  skip_requesting_account_id  = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
}

variable "clusters" { type = number }

locals {
  purposes  = ["server", "client", "request_header", "etcd_server", "etcd_peer"]
  audiences = ["servers", "agents", "operators"]
  signing   = ["digital_signature", "key_encipherment", "cert_signing"]
  decade    = 10 * 365 * 24
}

resource "tls_private_key" "root" {
  count       = var.clusters
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_self_signed_cert" "root" {
  count                 = var.clusters
  private_key_pem       = tls_private_key.root[count.index].private_key_pem
  allowed_uses          = local.signing
  validity_period_hours = 2 * local.decade
  is_ca_certificate     = true
  set_subject_key_id    = true

  subject { common_name = "c${count.index} root" }
}

resource "tls_private_key" "issuer" {
  count       = var.clusters
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_cert_request" "issuer" {
  count           = var.clusters
  private_key_pem = tls_private_key.issuer[count.index].private_key_pem

  subject { common_name = "c${count.index} issuer" }
}

resource "tls_locally_signed_cert" "issuer" {
  count                 = var.clusters
  ca_private_key_pem    = tls_private_key.root[count.index].private_key_pem
  ca_cert_pem           = tls_self_signed_cert.root[count.index].cert_pem
  cert_request_pem      = tls_cert_request.issuer[count.index].cert_request_pem
  allowed_uses          = local.signing
  validity_period_hours = local.decade
  is_ca_certificate     = true
  set_subject_key_id    = true
}

# Cluster c has the instances 5c to 5c + 4 of these three.
resource "tls_private_key" "signer" {
  count       = 5 * var.clusters
  algorithm   = "ECDSA"
  ecdsa_curve = "P256"
}

resource "tls_cert_request" "signer" {
  count           = 5 * var.clusters
  private_key_pem = tls_private_key.signer[count.index].private_key_pem

  subject { common_name = element(local.purposes, count.index) }
}

resource "tls_locally_signed_cert" "signer" {
  count                 = 5 * var.clusters
  ca_private_key_pem    = tls_private_key.issuer[floor(count.index / 5)].private_key_pem
  ca_cert_pem           = tls_locally_signed_cert.issuer[floor(count.index / 5)].cert_pem
  cert_request_pem      = tls_cert_request.signer[count.index].cert_request_pem
  allowed_uses          = local.signing
  validity_period_hours = local.decade
  is_ca_certificate     = true
  set_subject_key_id    = true
}

resource "tls_private_key" "service" {
  count     = var.clusters
  algorithm = "RSA"
  rsa_bits  = 2048
}

resource "random_password" "server" {
  count   = var.clusters
  special = false
  length  = 48
}

resource "random_password" "node" {
  count   = var.clusters
  special = false
  length  = 48
}

# A token starts with the hash of the root in DER, and only a file can hold binary data.
resource "local_file" "root" {
  count          = var.clusters
  filename       = "roots/${count.index}.der"
  content_base64 = join("", regexall("(?m)^[^-\\n]+$", tls_self_signed_cert.root[count.index].cert_pem))
}

locals {
  above       = [for c in range(var.clusters) : "${tls_locally_signed_cert.issuer[c].cert_pem}${tls_self_signed_cert.root[c].cert_pem}"]
  node_tokens = [for c in range(var.clusters) : "K10${local_file.root[c].content_sha256}::node:${random_password.node[c].result}"]

  values = flatten([for c in range(var.clusters) : [
    jsonencode({
      token       = "K10${local_file.root[c].content_sha256}::server:${random_password.server[c].result}"
      agent_token = local.node_tokens[c]
      service_key = tls_private_key.service[c].private_key_pem
      cas = { for i, purpose in local.purposes : purpose => {
        bundle = "${tls_locally_signed_cert.signer[5 * c + i].cert_pem}${local.above[c]}"
        key    = tls_private_key.signer[5 * c + i].private_key_pem
      } }
    }),
    jsonencode({ token = local.node_tokens[c] }),
    jsonencode({
      bundle     = local.above[c]
      root_key   = tls_private_key.root[c].private_key_pem
      issuer_key = tls_private_key.issuer[c].private_key_pem
    }),
  ]])
}

resource "aws_secretsmanager_secret" "this" {
  count = 3 * var.clusters
  name  = "stock/c${floor(count.index / 3)}/${element(local.audiences, count.index)}"
}

resource "aws_secretsmanager_secret_version" "this" {
  count         = 3 * var.clusters
  secret_id     = aws_secretsmanager_secret.this[count.index].id
  secret_string = local.values[count.index]
}
