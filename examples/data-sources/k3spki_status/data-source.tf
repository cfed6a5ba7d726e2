# Keep the data source outside the check block. Inside it, every plan shows a
# pending read, and -detailed-exitcode gives 2.
data "k3spki_status" "this" {
  cluster = "prod"
}

check "cluster" {
  assert {
    condition     = data.k3spki_status.this.state == "settled"
    error_message = "The cluster is ${data.k3spki_status.this.state}: ${data.k3spki_status.this.reason}."
  }
}
