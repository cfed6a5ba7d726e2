// Package identity defines a cluster's records and the pure functions that
// lead from one generation to the next. Records are values: nothing changes
// one after it is made, so a failed save leaves nothing to undo.
//
// # Stored format
//
// A record is one JSON object. Its types are [Header], [CAInfo] and those in wire.go.
// These are the fields that docs/guides/stored-format.md leaves out:
//
//	format                "1", or "2" for a token that has given up passwords
//	checksum              the first 16 bytes, in hex, of the SHA-256 of all other
//	                      fields as compact JSON with sorted keys
//	change                the step that made the record, which gives summary and impact
//	incident_labels       for each label ever given, the first 6 bytes of its SHA-256
//	                      in hex, with spaces between them
//	signers               for each generation, the start of the first CA's fingerprint,
//	                      which tells a node how far behind it is
//	NAME_ca_retired       retired roots and cross-certificates, used only to join a
//	                      cluster that is behind, or to let it catch up
//	authorities           in roots, each CA's key and root_key, and either its
//	                      certificates or the imported file, byte for byte
//	issuer                the fingerprints of a company CA's chain, and what it signs
//	key_generations       the generation of each key in service_key, in order
//	retired_service_keys  the public keys of the last eight retired generations
//	given_up              how many of a token's first generations history lacks
//	pending               true for a token that an imported cluster may not know yet
//	salt                  random, so that the checksum in state cannot confirm a
//	                      guess at a weak password
//
// An entry of certificates has der in base64, a role (signer, cross, root or
// issuer), and until, the last generation that needs it. To save room, roots keeps
// an RSA key in the form of [pki.CompactKey]. A named certificate has its CA's lineage
// and a serial from the clock, so that nodes accept one that was reissued after its
// secret was lost.
//
// A CA record that needs room drops, in this order:
//
//  1. Retired certificates, oldest first. An incident keeps its cross-certificates.
//  2. The entries of signers before the last 24, which become empty. A cluster that
//     is further behind is no longer recognised.
//  3. The places of signers before the last 100. Nodes of the first release then
//     show too low a generation.
//  4. The previous signing CAs for etcd and the front proxy, whose certificates are
//     sent with their chain.
package identity
