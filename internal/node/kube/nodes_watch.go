package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// watchTime is how long the API server is asked to keep a watch open. It also
	// bounds how long a connection that has silently died is believed.
	watchTime = 5 * time.Minute
	// A watch does not say when it has caught up. That is taken to be so once it has
	// been quiet for catchUpQuiet, or after catchUpTime.
	catchUpQuiet = 250 * time.Millisecond
	catchUpTime  = 5 * time.Second

	asTable = "application/json;as=Table;v=v1;g=meta.k8s.io"
)

// errExpired means that the API server no longer has the changes since a version.
var errExpired = errors.New("the watch cannot be resumed")

// nodeWatch is one request for a watch.
type nodeWatch struct {
	url    string
	cancel context.CancelFunc
	// ended is closed when the watch has, and err then says why.
	ended chan struct{}
	err   error
}

// runsAt is false for a nil watch.
func (w *nodeWatch) runsAt(url string) bool {
	if w == nil || w.url != url {
		return false
	}
	select {
	case <-w.ended:
		return false
	default:
		return true
	}
}

func (w *nodeWatch) stop() {
	if w != nil {
		w.cancel()
		<-w.ended
	}
}

// Close ends the watches.
func (n *NodeCache) Close() {
	n.all.stop()
	n.asking.stop()
}

// keepWatching opens the watches that have ended. It lists the Nodes only at first,
// and when the API server cannot resume.
func (n *NodeCache) keepWatching(ctx context.Context, c Client) error {
	if !n.all.runsAt(c.URL) {
		n.Close()
		err := n.resume(ctx, c)
		if errors.Is(err, errExpired) {
			n.version = ""
			if err = n.list(ctx, c); err == nil {
				err = n.watchAll(ctx, c)
			}
		}
		if err != nil {
			return err
		}
	}
	if n.asking.runsAt(c.URL) {
		return nil
	}
	// With no version, the watch begins with the Nodes that have the label now.
	var err error
	n.asking, err = c.watchNodes(ctx, url.Values{"labelSelector": {turnKey}}, n.noteAsking)
	if err != nil {
		return err
	}
	n.catchUp(n.asking)
	return nil
}

func (n *NodeCache) resume(ctx context.Context, c Client) error {
	if n.version == "" {
		return errExpired
	}
	// A snapshot's restore takes the datastore's version back. A watch from a version
	// that is yet to come would not fail, but stay silent.
	var present struct{ Metadata metav1.ListMeta }
	if err := c.call(ctx, http.MethodGet, leasesPath, map[string]string{"limit": "1"}, nil, &present); err != nil {
		return fmt.Errorf("listing %s: %w", leasesPath, err)
	}
	order, err := resourceversion.CompareResourceVersion(present.Metadata.ResourceVersion, n.version)
	if err == nil && order < 0 {
		return errExpired
	}
	return n.watchAll(ctx, c)
}

func (n *NodeCache) watchAll(ctx context.Context, c Client) error {
	var err error
	n.all, err = c.watchNodes(ctx, url.Values{"resourceVersion": {n.version}, "allowWatchBookmarks": {"true"}}, n.noteChange)
	if err != nil {
		return err
	}
	n.catchUp(n.all)
	if n.all.runsAt(c.URL) {
		return nil
	}
	return n.all.err
}

func (n *NodeCache) catchUp(w *nodeWatch) {
	for deadline := time.Now().Add(catchUpTime); time.Now().Before(deadline); {
		select {
		case <-w.ended:
			return
		case <-time.After(catchUpQuiet):
		}
		n.mu.Lock()
		quiet := time.Since(n.lastEvent) >= catchUpQuiet
		n.mu.Unlock()
		if quiet {
			return
		}
	}
}

// nodeEvent is an event of a watch, as a Table without objects.
type nodeEvent struct {
	Type   watch.EventType
	Object struct {
		Metadata metav1.ListMeta
		Rows     []struct{ Cells []any }
		// These are set in an error.
		Code    int
		Message string
	}
}

// The columns of a Node's row. Should they move, Nodes are only read more often.
const (
	nameColumn = iota
	statusColumn
	rolesColumn
)

// cell returns "" for a column that the event lacks.
func (e nodeEvent) cell(column int) string {
	if len(e.Object.Rows) == 0 || len(e.Object.Rows[0].Cells) <= column {
		return ""
	}
	text, _ := e.Object.Rows[0].Cells[column].(string)
	return text
}

func (e nodeEvent) cellLists(column int, word string) bool {
	return slices.Contains(strings.Split(e.cell(column), ","), word)
}

func (n *NodeCache) noteChange(event nodeEvent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.version = event.Object.Metadata.ResourceVersion
	name := event.cell(nameColumn)
	if event.Type == watch.Bookmark || name == "" {
		return
	}
	n.lastEvent = time.Now()
	if event.Type == watch.Deleted {
		delete(n.entries, name)
		return
	}
	entry := n.entry(name)
	readyChanged := event.cellLists(statusColumn, "Ready") != entry.agent.Ready
	isServer := event.cellLists(rolesColumn, "control-plane") || event.cellLists(rolesColumn, "etcd")
	entry.markChanged(event.Type == watch.Added || readyChanged || isServer)
}

func (n *NodeCache) noteAsking(event nodeEvent) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if name := event.cell(nameColumn); name != "" {
		n.lastEvent = time.Now()
		n.entry(name).markChanged(true)
	}
}

// entry makes one for a Node that is new. The caller holds the lock.
func (n *NodeCache) entry(name string) *nodeEntry {
	if n.entries[name] == nil {
		n.entries[name] = &nodeEntry{urgent: true}
	}
	return n.entries[name]
}

// watchNodes opens a watch, and then calls note for each event in the background.
// The watch outlives ctx, which is that of one observation.
func (c Client) watchNodes(ctx context.Context, query url.Values, note func(nodeEvent)) (*nodeWatch, error) {
	query.Set("watch", "true")
	query.Set("includeObject", "None")
	query.Set("timeoutSeconds", strconv.Itoa(int(watchTime/time.Second)))
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), watchTime+requestTimeout)
	opening := time.AfterFunc(requestTimeout, cancel)
	events, err := c.stream(ctx, nodesPath+"?"+query.Encode())
	opening.Stop()
	if err != nil {
		cancel()
		return nil, fmt.Errorf("watching the Nodes: %w", err)
	}
	w := &nodeWatch{url: c.URL, cancel: cancel, ended: make(chan struct{})}
	go func() {
		defer close(w.ended)
		defer cancel()
		defer events.Close()
		w.err = fmt.Errorf("watching the Nodes: %w", readEvents(events, note))
	}()
	return w, nil
}

func (c Client) stream(ctx context.Context, path string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(c.URL, "/")+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", asTable)
	request.Header.Set("User-Agent", "k3spki")
	withoutTimeout := http.Client{Transport: c.http.Transport}
	response, err := withoutTimeout.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, watchError(response.StatusCode, response.Status)
	}
	return response.Body, nil
}

// readEvents returns why the events have ended, which is never nil.
func readEvents(events io.Reader, note func(nodeEvent)) error {
	decoder := json.NewDecoder(events)
	for {
		var event nodeEvent
		if err := decoder.Decode(&event); err != nil {
			return err
		}
		if event.Type == watch.Error {
			return watchError(event.Object.Code, event.Object.Message)
		}
		note(event)
	}
}

func watchError(code int, message string) error {
	if code == http.StatusGone {
		return errExpired
	}
	return fmt.Errorf("the API server answers %q", message)
}
