variable "agent_password" {
  description = "A password of your own. Without one, a random one is made."
  type        = string
  default     = null
  sensitive   = true
  ephemeral   = true
}

resource "k3spki_agent_token" "this" {
  cluster    = "prod"
  generation = 1 # raise it by one to rotate
  token_wo   = var.agent_password
}
