package distro

// Leaf is a certificate file that a distribution issues for one node. Paths are
// absolute on that node.
type Leaf struct {
	Path string
	// CA is the file whose first certificate signs it. Without one, it is judged
	// by its dates alone.
	CA string
	// Remove has the files whose absence makes the next start issue it anew. It
	// is empty for a leaf that is replaced in another way.
	Remove []string
	// Address is where it is served, if that should be checked.
	Address string
	// Cached is set if the file is only a copy, so that what is served at
	// Address counts too.
	Cached bool
	// Optional marks a file that newer releases leave lying about.
	Optional bool
	// Watched marks a certificate that renews itself.
	Watched bool
	// MayBeOwn is set if one from another issuer is the operator's, to be left alone.
	MayBeOwn bool
}
