# The store that the recorded nodes read: a cluster of each distribution. Lifetimes are long so that nothing falls due.

variable "generation" { default = 1 }
variable "retire_before" { default = 1 }

locals {
  generations = { k3s = var.generation, k0s = var.generation, rke2 = 1, k3os = 1 }
}

resource "k3spki_cluster_ca" "this" {
  for_each      = local.generations
  cluster       = each.key
  distribution  = each.key
  generation    = each.value
  validity      = "90y"
  root_validity = each.key == "k3s" || each.key == "rke2" ? "99y" : null
}

resource "k3spki_service_keys" "this" {
  for_each   = local.generations
  cluster    = k3spki_cluster_ca.this[each.key].cluster
  algorithm  = each.key == "k3s" ? "rsa-2048" : "ecdsa-p256"
  generation = each.value
}

resource "k3spki_server_token" "this" {
  for_each   = local.generations
  cluster    = each.key
  generation = each.value
}

resource "k3spki_agent_token" "this" {
  for_each   = local.generations
  cluster    = each.key
  generation = each.value
}

resource "k3spki_cluster_ca" "etcd" {
  cluster         = "etcd"
  distribution    = "etcd"
  generation      = var.generation
  root_generation = var.generation
  retire_before   = var.retire_before
  validity        = "90y"
  root_validity   = "99y"
}

resource "k3spki_certificate" "etcd" {
  cluster       = k3spki_cluster_ca.etcd.cluster
  ca_generation = k3spki_cluster_ca.etcd.generation
  name          = "client"
  ca            = "etcd"
  usages        = ["client"]
  validity      = "80y"
}
