# Tests that apply go through this call. Terraform 1.15's test command cannot apply
# a root module that has an ephemeral variable left null.

terraform {
  required_providers {
    k3spki = { source = "k3spki/k3spki" }
  }
}

variable "cluster" {
  type = string
}

variable "inputs" {
  type = object({
    distribution       = optional(string)
    generations        = optional(map(number))
    retire_before      = optional(map(number))
    rotate_every       = optional(map(string))
    algorithms         = optional(map(string))
    keep_keys_in_state = optional(bool)
    must_exist         = optional(bool)
    wait               = optional(bool)
  })
  default = {}
}

# OpenTofu lets an assertion compare with an earlier run only through a variable.
variable "earlier" {
  type    = object({ ca_hash = string, jwks = string })
  default = null
}

module "this" {
  source = "../.."

  cluster            = var.cluster
  distribution       = var.inputs.distribution
  generations        = var.inputs.generations
  retire_before      = var.inputs.retire_before
  rotate_every       = var.inputs.rotate_every
  algorithms         = var.inputs.algorithms
  keep_keys_in_state = var.inputs.keep_keys_in_state
  must_exist         = var.inputs.must_exist
  wait               = var.inputs.wait
  wait_timeout       = "1s"
}

output "public" {
  value = { ca_hash = module.this.ca_hash, jwks = module.this.jwks }
}
