import {
  to = k3spki_agent_token.this
  id = "prod" # the cluster's name
}
