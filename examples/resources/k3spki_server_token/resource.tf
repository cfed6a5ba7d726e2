resource "k3spki_cluster_ca" "this" {
  cluster = "prod"
}

resource "k3spki_server_token" "this" {
  cluster    = "prod"
  generation = 1 # raise it by one to rotate
  ca_hash    = k3spki_cluster_ca.this.ca_hash
}
