resource "k3spki_rollout" "this" {
  cluster = "prod"
  generations = {
    cluster_ca   = k3spki_cluster_ca.this.generation
    service_keys = k3spki_service_keys.this.generation
    server_token = k3spki_server_token.this.generation
    agent_token  = k3spki_agent_token.this.generation
  }
  retired_before = {
    cluster_ca   = k3spki_cluster_ca.this.retire_before
    service_keys = k3spki_service_keys.this.retire_before
  }

  timeouts {
    update = "2h"
  }
}
