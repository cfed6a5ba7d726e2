provider "k3spki" {
  store = "file:.terraform/test-store"
}

run "setup" {
  module { source = "./tests/setup" }
}

run "does_not_wait_for_a_cluster_that_has_yet_to_start" {
  module { source = "./tests/call" }

  variables {
    cluster = run.setup.cluster
    inputs  = { distribution = "k0s", algorithms = { service_keys = "ecdsa-p384" }, wait = true }
  }

  assert {
    condition     = module.this.rolled_out.ca == 1 && jsondecode(module.this.jwks).keys[0].alg == "ES384"
    error_message = "The service keys do not have the algorithm."
  }

  assert {
    condition     = !startswith(module.this.server_token, "K10") && !startswith(module.this.agent_token, "K10")
    error_message = "k0s got a K10 token."
  }
}
