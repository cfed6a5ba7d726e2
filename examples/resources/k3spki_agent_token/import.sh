# The id is the cluster's name.
terraform import k3spki_agent_token.this prod
