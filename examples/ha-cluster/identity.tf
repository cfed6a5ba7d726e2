resource "k3spki_cluster_ca" "this" {
  cluster         = var.cluster
  generation      = var.generations.ca
  root_generation = var.generations.roots
  retire_before   = var.retire_before.ca
}

resource "k3spki_service_keys" "this" {
  cluster       = var.cluster
  generation    = var.generations.service_keys
  retire_before = var.retire_before.service_keys
}

resource "k3spki_server_token" "this" {
  cluster    = var.cluster
  generation = var.generations.server_token
  ca_hash    = k3spki_cluster_ca.this.ca_hash
}

resource "k3spki_agent_token" "this" {
  cluster    = var.cluster
  generation = var.generations.agent_token
  ca_hash    = k3spki_cluster_ca.this.ca_hash
}

data "aws_caller_identity" "this" {}

# These refer to none of the resources above, so a rotation leaves them as they are.
data "k3spki_node" "server" {
  cluster       = var.cluster
  role          = "server"
  account_id    = data.aws_caller_identity.this.account_id
  join_url      = local.api_url
  elect_founder = true

  user_data_version = 2

  config = yamlencode({
    tls-san            = [aws_lb.api.dns_name]
    node-taint         = ["CriticalAddonsOnly=true:NoExecute"]
    secrets-encryption = true
  })
}

data "k3spki_node" "agent" {
  cluster    = var.cluster
  role       = "agent"
  account_id = data.aws_caller_identity.this.account_id
  join_url   = local.api_url

  user_data_version = 2
}

locals {
  nodes = {
    server = data.k3spki_node.server
    agent  = data.k3spki_node.agent
  }
  roles = toset(["server", "agent"])
}
