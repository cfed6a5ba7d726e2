# One cluster's whole identity, in a directory: no AWS account is needed.
# Remove `store` to keep it in AWS Secrets Manager instead.

terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

provider "k3spki" {
  store = "file:store"
}

resource "k3spki_cluster_ca" "this" {
  cluster = "demo"
}

resource "k3spki_service_keys" "this" {
  cluster = "demo"
}

resource "k3spki_server_token" "this" {
  cluster = "demo"
  ca_hash = k3spki_cluster_ca.this.ca_hash
}

resource "k3spki_agent_token" "this" {
  cluster = "demo"
  ca_hash = k3spki_cluster_ca.this.ca_hash
}

output "ca_hash" {
  value = k3spki_cluster_ca.this.ca_hash
}
