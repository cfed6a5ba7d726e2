# An identity outlives destroy, so each test file takes a name that the store has never had.

terraform {
  # OpenTofu hands the test file's provider to this module too.
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

resource "terraform_data" "name" {
  input = "test-${uuid()}"
}

output "cluster" {
  value = terraform_data.name.output
}
