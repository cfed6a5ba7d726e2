provider "k3spki" {
  store = "file:.terraform/test-store"
}

variables {
  cluster = "refused"
}

run "misspelt_items" {
  command = plan

  variables {
    generations    = { service_key = 2 }
    retire_before  = { server_token = 2 }
    keep_passwords = { server = 100 }
    algorithms     = { roots = "rsa-2048" }
    validity       = { service_keys = "1y" }
  }

  expect_failures = [var.generations, var.retire_before, var.keep_passwords, var.algorithms, var.validity]
}

run "misspelt_schedule" {
  command = plan

  variables {
    rotate_every = { cluster_ca = "90d" }
    retire_after = { roots = "7d" }
  }

  expect_failures = [var.rotate_every, var.retire_after]
}

run "unusable_values" {
  command = plan

  variables {
    cluster        = "a/b"
    distribution   = "etcd"
    generations    = { ca = 0 }
    retire_before  = { ca = 1.5 }
    keep_passwords = { server_token = 9 }
    algorithms     = { ca = "ed25519" }
    validity       = { ca = "10 years" }
    wait_timeout   = "1d"
    issuer         = { certificate_pem = "", vault_mount = "pki", kms_key_id = "alias/ca" }
  }

  expect_failures = [
    var.cluster, var.distribution, var.generations, var.retire_before, var.keep_passwords, var.algorithms, var.validity,
    var.wait_timeout, var.issuer,
  ]
}

run "settings_that_do_not_go_together" {
  command = plan

  variables {
    generations               = { ca = 1 }
    rotate_every              = { ca = "90d" }
    retire_before             = { service_keys = 1 }
    retire_after              = { service_keys = "7d" }
    wait_for_retirement       = true
    issuer_private_key_pem_wo = "a key"
  }

  expect_failures = [var.rotate_every, var.retire_after, var.wait_for_retirement, var.issuer_private_key_pem_wo]
}
