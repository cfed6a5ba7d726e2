terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

variable "vault_address" {
  description = "Vault's URL, as the machines reach it."
  type        = string
}

variable "vault_ca_file" {
  description = "A file with Vault's CA. Leave it empty if the machines trust Vault already."
  type        = string
}

variable "first_server" {
  description = "The address of the machine that creates the cluster."
  type        = string
}

variable "generation" {
  description = "Raise it by one to rotate the signing CAs and the service keys."
  type        = number
  default     = 1
}

# Terraform finds Vault and its token as the vault command does.
provider "k3spki" {
  store = "vault:k3s"
}

resource "k3spki_cluster_ca" "this" {
  cluster    = "prod"
  generation = var.generation
}

resource "k3spki_service_keys" "this" {
  cluster    = "prod"
  generation = var.generation
}

resource "k3spki_server_token" "this" {
  cluster = "prod"
}

resource "k3spki_agent_token" "this" {
  cluster = "prod"
}

data "k3spki_node" "server" {
  for_each = toset(["first", "other"])

  cluster           = "prod"
  role              = "server"
  config            = each.key == "first" ? "cluster-init: true" : null
  join_url          = each.key == "first" ? null : "https://${var.first_server}:6443"
  report            = true
  format            = "shell"
  user_data_version = 2

  vault {
    address        = var.vault_address
    ca_cert_pem    = var.vault_ca_file == "" ? null : file(var.vault_ca_file)
    role_id        = "prod-server"
    secret_id_file = "/etc/k3spki-secret-id"
  }
}

# No machine runs during the first apply, so only a rotation is waited for.
resource "k3spki_rollout" "this" {
  count = var.generation > 1 ? 1 : 0

  cluster = "prod"
  generations = {
    cluster_ca   = k3spki_cluster_ca.this.generation
    service_keys = k3spki_service_keys.this.generation
  }
}

output "server_policy" {
  value = data.k3spki_node.server["first"].vault_policy
}

# The scripts hold no secret. They are marked so that each apply does not print them.
output "first_script" {
  value     = data.k3spki_node.server["first"].user_data
  sensitive = true
}

output "other_script" {
  value     = data.k3spki_node.server["other"].user_data
  sensitive = true
}
