# Every resource, and every shape of record. Lifetimes are long so that nothing falls due.

variable "generation" { default = 3 }
variable "root_generation" { default = 2 }
variable "retire_before" { default = 2 }

variable "issuer_key" {
  type      = string
  default   = null
  ephemeral = true
}

resource "k3spki_cluster_ca" "rotated" {
  cluster         = "rotated"
  owner           = "fixtures"
  generation      = var.generation
  root_generation = var.root_generation
  retire_before   = var.retire_before
  validity        = "90y"
  root_validity   = "99y"
}

resource "k3spki_service_keys" "rotated" {
  cluster       = "rotated"
  generation    = var.generation
  retire_before = var.retire_before
}

resource "k3spki_server_token" "rotated" {
  cluster    = "rotated"
  generation = var.generation
  ca_hash    = k3spki_cluster_ca.rotated.ca_hash
}

resource "k3spki_agent_token" "rotated" { cluster = "rotated" }

resource "k3spki_cluster_ca" "imported" { cluster = "imported" }
resource "k3spki_service_keys" "imported" { cluster = "imported" }
resource "k3spki_server_token" "imported" { cluster = "imported" }
resource "k3spki_agent_token" "imported" { cluster = "imported" }

resource "k3spki_cluster_ca" "company" {
  cluster            = "company"
  distribution       = "rke2"
  validity           = "90y"
  root_validity      = "99y"
  keep_keys_in_state = false
  issuer = {
    certificate_pem    = file("issuer.pem")
    private_key_pem_wo = var.issuer_key
  }
}

resource "k3spki_agent_token" "company" {
  cluster            = "company"
  keep_keys_in_state = false
}

resource "k3spki_cluster_ca" "k0s" {
  cluster      = "k0s"
  distribution = "k0s"
  validity     = "90y"
}

resource "k3spki_service_keys" "k0s" {
  cluster   = "k0s"
  algorithm = "ecdsa-p256"
}

resource "k3spki_server_token" "k0s" { cluster = "k0s" }
resource "k3spki_agent_token" "k0s" { cluster = "k0s" }

resource "k3spki_cluster_ca" "etcd" {
  cluster       = "etcd"
  distribution  = "etcd"
  algorithm     = "rsa-2048"
  generation    = var.generation
  validity      = "90y"
  root_validity = "99y"
}

resource "k3spki_certificate" "etcd" {
  cluster       = k3spki_cluster_ca.etcd.cluster
  ca_generation = k3spki_cluster_ca.etcd.generation
  name          = "client"
  ca            = "etcd"
  usages        = ["client"]
  dns_names     = ["client.example.com"]
  validity      = "80y"
}
