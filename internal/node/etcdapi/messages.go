package etcdapi

import (
	"context"
	"errors"
	"net/url"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of fields, from etcd-io/etcd, api/etcdserverpb/rpc.proto.
const (
	rangeKey         = 1
	listLinearizable = 1
	listMembers      = 2
	moveTarget       = 1

	memberID         = 1
	memberName       = 2
	memberClientURLs = 4
	memberIsLearner  = 5
)

// Member is an entry in etcd's list of members. One that has never started has no Name or Address.
type Member struct {
	ID   uint64
	Name string
	// Address is the host and port at which it takes clients.
	Address string
	Learner bool
}

// Read succeeds if the member completes a linearizable read. That takes a leader
// and a quorum, and a learner refuses it. See isRPCSupportedForLearner in
// etcd-io/etcd, server/etcdserver/api/v3rpc/util.go.
func (c Client) Read(ctx context.Context, address string) error {
	request := protowire.AppendString(protowire.AppendTag(nil, rangeKey, protowire.BytesType), "health")
	_, err := c.call(ctx, address, "KV/Range", request)
	return err
}

// Members returns the list that a quorum agrees on.
func (c Client) Members(ctx context.Context, address string) ([]Member, error) {
	answer, err := c.call(ctx, address, "Cluster/MemberList", numberField(listLinearizable, 1))
	if err != nil {
		return nil, err
	}
	return parseMembers(answer)
}

// MoveLeader has the member hand over to another. It fails unless the member is the leader.
func (c Client) MoveLeader(ctx context.Context, address string, to Member) error {
	_, err := c.call(ctx, address, "Maintenance/MoveLeader", numberField(moveTarget, to.ID))
	return err
}

func numberField(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}

func parseMembers(message []byte) ([]Member, error) {
	fields, err := parseFields(message)
	if err != nil {
		return nil, err
	}
	var members []Member
	for _, f := range fields {
		if f.number != listMembers {
			continue
		}
		member, err := parseMember(f.bytes)
		if err != nil {
			return nil, err
		}
		members = append(members, member)
	}
	if len(members) == 0 {
		return nil, errors.New("etcd's answer lists no member")
	}
	return members, nil
}

func parseMember(message []byte) (Member, error) {
	fields, err := parseFields(message)
	var member Member
	for _, f := range fields {
		switch f.number {
		case memberID:
			member.ID = f.varint
		case memberName:
			member.Name = string(f.bytes)
		case memberIsLearner:
			member.Learner = f.varint != 0
		case memberClientURLs:
			if parsed, err := url.Parse(string(f.bytes)); err == nil && member.Address == "" {
				member.Address = parsed.Host
			}
		}
	}
	return member, err
}

// field has its value in varint or in bytes, or in neither if it is of another type.
type field struct {
	number int32
	varint uint64
	bytes  []byte
}

func parseFields(message []byte) ([]field, error) {
	var fields []field
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, protowire.ParseError(length)
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		f := field{number: int32(number)}
		if kind == protowire.VarintType {
			f.varint, _ = protowire.ConsumeVarint(message[tagLength:])
		}
		if kind == protowire.BytesType {
			f.bytes, _ = protowire.ConsumeBytes(message[tagLength:])
		}
		fields = append(fields, f)
		message = message[length:]
	}
	return fields, nil
}
