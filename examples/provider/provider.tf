terraform {
  required_version = ">= 1.11"

  required_providers {
    k3spki = {
      source  = "k3spki/k3spki"
      version = "~> 0.1"
    }
  }
}

# AWS Secrets Manager, with AWS's usual credential chain.
# To try it with no account, set store = "file:./store" instead.
provider "k3spki" {
  region = "eu-west-1"
  tags   = { team = "platform" }
}

resource "k3spki_cluster_ca" "this" {
  cluster = "prod"
}

resource "k3spki_service_keys" "this" {
  cluster = "prod"
}

resource "k3spki_server_token" "this" {
  cluster = "prod"
  ca_hash = k3spki_cluster_ca.this.ca_hash
}

resource "k3spki_agent_token" "this" {
  cluster = "prod"
  ca_hash = k3spki_cluster_ca.this.ca_hash
}
