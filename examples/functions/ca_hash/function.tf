# The start of the join tokens of the cluster that this file came from.
output "token_prefix" {
  value = "K10${provider::k3spki::ca_hash(file("${path.module}/server-ca.crt"))}::"
}
