provider "k3spki" {
  store = "file:.terraform/test-store"
}

run "setup" {
  module { source = "./tests/setup" }
}

run "needs_only_a_name" {
  module { source = "./tests/call" }

  variables {
    cluster = run.setup.cluster
  }

  assert {
    condition     = module.this.generations == { ca = 1, roots = 1, service_keys = 1, server_token = 1, agent_token = 1 }
    error_message = "A new identity is not at generation 1."
  }

  assert {
    condition     = startswith(module.this.server_token, "K10${module.this.ca_hash}::") && module.this.server_token != module.this.agent_token
    error_message = "The tokens are the same, or do not pin the CA."
  }
}

run "rotates_what_is_raised" {
  module { source = "./tests/call" }

  variables {
    cluster = run.setup.cluster
    inputs  = { generations = { ca = 2, roots = 2, service_keys = 2, agent_token = 2 } }
    earlier = run.needs_only_a_name.public
  }

  assert {
    condition     = module.this.generations == { ca = 2, roots = 2, service_keys = 2, server_token = 1, agent_token = 2 }
    error_message = "Another item was rotated than those that were raised."
  }

  assert {
    condition     = module.this.ca_hash != var.earlier.ca_hash && startswith(module.this.server_token, "K10${module.this.ca_hash}::")
    error_message = "The server token does not pin the new roots."
  }

  assert {
    condition     = module.this.key_id == jsondecode(var.earlier.jwks).keys[1].kid && length(jsondecode(module.this.jwks).keys) == 3
    error_message = "The key that signs was not the next one, or the old one is gone."
  }
}

run "retires_and_moves_to_a_schedule" {
  module { source = "./tests/call" }

  variables {
    cluster = run.setup.cluster
    inputs = {
      retire_before      = { ca = 2, service_keys = 2 }
      rotate_every       = { server_token = "100d", agent_token = "120d", ca = "180d", service_keys = "1y", roots = "2y" }
      keep_keys_in_state = false
      must_exist         = true
    }
  }

  assert {
    condition     = module.this.generations == { ca = 2, roots = 2, service_keys = 2, server_token = 1, agent_token = 2 }
    error_message = "A schedule that is not due rotated something."
  }

  assert {
    condition     = module.this.retire_before == { ca = 2, service_keys = 2 } && length(jsondecode(module.this.jwks).keys) == 2
    error_message = "The old generations are still trusted."
  }

  assert {
    condition = alltrue([
      for item, days in { server_token = 100, agent_token = 120, ca = 180, service_keys = 365 } :
      timecmp(module.this.rotate_at[item], timeadd(timestamp(), "${24 * days - 24}h")) > 0 &&
      timecmp(module.this.rotate_at[item], timeadd(timestamp(), "${24 * days + 24}h")) < 0
    ])
    error_message = "An item does not follow its own period."
  }

  assert {
    condition     = module.this.server_token == null && module.this.agent_token == null
    error_message = "The state still holds a token."
  }
}
