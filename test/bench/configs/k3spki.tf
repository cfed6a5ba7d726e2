# Four resources a cluster, with every default.

terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

variable "clusters" { type = number }

resource "k3spki_cluster_ca" "this" {
  count   = var.clusters
  cluster = "c${count.index}"
}

# The CLI decodes every instance for each reference to a resource, so the tokens share one.
locals {
  ca_hashes = k3spki_cluster_ca.this[*].ca_hash
}

resource "k3spki_service_keys" "this" {
  count   = var.clusters
  cluster = "c${count.index}"
}

resource "k3spki_server_token" "this" {
  count   = var.clusters
  cluster = "c${count.index}"
  ca_hash = local.ca_hashes[count.index]
}

resource "k3spki_agent_token" "this" {
  count   = var.clusters
  cluster = "c${count.index}"
  ca_hash = local.ca_hashes[count.index]
}
