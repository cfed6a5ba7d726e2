package node

import "time"

// SeedTime backdates the shared files that install writes. If one differs from
// the datastore's copy and is 3 s or more newer, k3s exits; otherwise it replaces
// the file. See isNewerFile in k3s-io/k3s, pkg/cluster/bootstrap.go.
var SeedTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
