module "cluster" {
  source = "../../modules/aws-cluster"

  cluster       = var.cluster
  ami_id        = var.ami_id
  subnet_ids    = var.subnet_ids
  api_cidrs     = var.api_cidrs
  servers       = var.servers
  agent_groups  = { default = { min_size = var.agents.min, max_size = var.agents.max, instance_type = var.agents.instance_type } }
  generations   = var.generations
  retire_before = var.retire_before
  tags          = { Cluster = var.cluster }
}
