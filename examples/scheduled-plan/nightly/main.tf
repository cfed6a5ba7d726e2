# An identity that a nightly apply.sh keeps inside its policy.
#
# must_exist stops a run that has lost its state and looks in the wrong store.
# For a new cluster, make the first apply without it.

terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

resource "k3spki_cluster_ca" "this" {
  cluster            = "prod"
  must_exist         = true
  rotate_every       = "180d"
  rotate_roots_every = "2y"
  retire_after       = "7d"
}

resource "k3spki_service_keys" "this" {
  cluster      = "prod"
  must_exist   = true
  rotate_every = "180d"
  retire_after = "7d"
}

resource "k3spki_server_token" "this" {
  cluster      = "prod"
  must_exist   = true
  rotate_every = "90d"
  ca_hash      = k3spki_cluster_ca.this.ca_hash
}

resource "k3spki_agent_token" "this" {
  cluster      = "prod"
  must_exist   = true
  rotate_every = "90d"
  ca_hash      = k3spki_cluster_ca.this.ca_hash
}
