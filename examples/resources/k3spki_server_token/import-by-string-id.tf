import {
  to = k3spki_server_token.this
  id = "prod" # the cluster's name
}
