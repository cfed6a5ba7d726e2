//go:build !unix

package host

import "io/fs"

func ownerOf(fs.FileInfo) Owner { return Owner{} }
