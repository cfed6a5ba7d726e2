import {
  to = k3spki_service_keys.this
  id = "prod" # the cluster's name
}
