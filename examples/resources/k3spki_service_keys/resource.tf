resource "k3spki_service_keys" "this" {
  cluster    = "prod"
  generation = 1 # raise it by one to rotate
}

# What an OIDC discovery endpoint serves. It has the next key already.
output "jwks" {
  value = k3spki_service_keys.this.jwks
}
