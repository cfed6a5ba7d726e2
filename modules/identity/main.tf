# An entry that a map lacks stays null, so that the provider's own default holds.

resource "k3spki_cluster_ca" "this" {
  cluster      = var.cluster
  distribution = var.distribution

  generation         = lookup(var.generations, "ca", null)
  root_generation    = lookup(var.generations, "roots", null)
  retire_before      = lookup(var.retire_before, "ca", null)
  rotate_every       = lookup(var.rotate_every, "ca", null)
  rotate_roots_every = lookup(var.rotate_every, "roots", null)
  retire_after       = lookup(var.retire_after, "ca", null)
  incident           = var.incident

  algorithm     = lookup(var.algorithms, "ca", null)
  validity      = lookup(var.validity, "ca", null)
  root_validity = lookup(var.validity, "roots", null)
  allow_outage  = var.allow_outage

  issuer = var.issuer == null ? null : {
    certificate_pem    = var.issuer.certificate_pem
    purposes           = var.issuer.purposes
    vault_mount        = var.issuer.vault_mount
    kms_key_id         = var.issuer.kms_key_id
    private_key_pem_wo = var.issuer_private_key_pem_wo
  }

  keep_keys_in_state = var.keep_keys_in_state
  must_exist         = var.must_exist
  owner              = var.owner
}

resource "k3spki_service_keys" "this" {
  cluster      = var.cluster
  distribution = var.distribution

  generation    = lookup(var.generations, "service_keys", null)
  retire_before = lookup(var.retire_before, "service_keys", null)
  rotate_every  = lookup(var.rotate_every, "service_keys", null)
  retire_after  = lookup(var.retire_after, "service_keys", null)
  incident      = var.incident

  algorithm         = lookup(var.algorithms, "service_keys", null)
  include_retired   = var.include_retired
  published_jwks_wo = var.published_jwks

  keep_keys_in_state = var.keep_keys_in_state
  must_exist         = var.must_exist
  owner              = var.owner
}

locals {
  # k0s has no K10 tokens.
  token_ca_hash = k3spki_cluster_ca.this.distribution == "k0s" ? null : k3spki_cluster_ca.this.ca_hash
}

resource "k3spki_server_token" "this" {
  cluster = var.cluster
  ca_hash = local.token_ca_hash

  generation   = lookup(var.generations, "server_token", null)
  rotate_every = lookup(var.rotate_every, "server_token", null)
  incident     = var.incident

  token_wo       = var.server_token_wo
  keep_passwords = lookup(var.keep_passwords, "server_token", null)

  keep_keys_in_state = var.keep_keys_in_state
  must_exist         = var.must_exist
  owner              = var.owner
}

resource "k3spki_agent_token" "this" {
  cluster = var.cluster
  ca_hash = local.token_ca_hash

  generation   = lookup(var.generations, "agent_token", null)
  rotate_every = lookup(var.rotate_every, "agent_token", null)
  incident     = var.incident

  token_wo       = var.agent_token_wo
  keep_passwords = lookup(var.keep_passwords, "agent_token", null)

  keep_keys_in_state = var.keep_keys_in_state
  must_exist         = var.must_exist
  owner              = var.owner
}

locals {
  generations = {
    ca           = k3spki_cluster_ca.this.generation
    roots        = k3spki_cluster_ca.this.root_generation
    service_keys = k3spki_service_keys.this.generation
    server_token = k3spki_server_token.this.generation
    agent_token  = k3spki_agent_token.this.generation
  }
}

resource "k3spki_rollout" "this" {
  count = var.wait ? 1 : 0

  cluster = var.cluster

  generations = {
    cluster_ca   = k3spki_cluster_ca.this.generation
    service_keys = k3spki_service_keys.this.generation
    server_token = k3spki_server_token.this.generation
    agent_token  = k3spki_agent_token.this.generation
  }

  retired_before = !var.wait_for_retirement ? null : {
    cluster_ca   = k3spki_cluster_ca.this.retire_before
    service_keys = k3spki_service_keys.this.retire_before
  }

  # The first servers need the identity, so they come after this module.
  create_without_report = true

  timeouts {
    create = var.wait_timeout
    update = var.wait_timeout
  }
}
