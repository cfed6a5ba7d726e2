# As many resources as k3spki.tf, from a provider that has nothing to do.

terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}

variable "clusters" { type = number }

resource "random_id" "nothing" {
  count       = 4 * var.clusters
  byte_length = 8
}
