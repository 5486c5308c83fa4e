package wire

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// BaseURL makes a URL, or a host and port, ready to have a path appended.
func BaseURL(address string) string {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	return strings.TrimSuffix(address, "/")
}

// CheckURL says whether BaseURL makes sense of an address.
func CheckURL(address string) error {
	u, err := url.Parse(BaseURL(address))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("it is not a URL such as http://127.0.0.1:7420")
	}
	return nil
}

// ExposedParam tells the server at AccessPath that the relay which asks is not local.
const ExposedParam = "exposed"

// IsLocal reports whether only this machine can reach an address.
func IsLocal(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

// A Caller makes requests of a server and its relays.
type Caller struct {
	HTTP *http.Client
	// Server is a BaseURL.
	Server string
	Token  string
	// Refusal reads and closes a response whose status is not 200.
	Refusal func(*http.Response) error
}

// Open sends request, unless it is nil, as JSON, and returns the body of the response.
func (c Caller) Open(
	ctx context.Context, method string, to Peer, path string, request any, header http.Header,
) (io.ReadCloser, error) {
	var body []byte
	if request != nil {
		var err error
		if body, err = json.Marshal(request); err != nil {
			return nil, err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, cmp.Or(to.URL, c.Server)+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if header != nil {
		r.Header = header
	}
	r.Header.Set("Content-Type", "application/json")
	return c.Do(r)
}

// Do sends a request with the token, and returns the body of a 200 response.
func (c Caller) Do(r *http.Request) (io.ReadCloser, error) {
	if c.Token != "" {
		r.Header.Set("Authorization", "Bearer "+c.Token)
	}
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(r)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, c.Refusal(response)
	}
	return response.Body, nil
}

// Feed gives each update of a feed to receive, until that or the feed fails.
// The first update has a reading of every part, in order.
func (c Caller) Feed(ctx context.Context, from Peer, request FeedRequest, receive func(Update) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timer := time.AfterFunc(Patience, cancel)
	body, err := c.Open(ctx, http.MethodPost, from, FeedPath, request, nil)
	if !timer.Stop() && err != nil {
		return fmt.Errorf("it did not answer within %v", Patience)
	} else if err != nil {
		return err
	}
	events := ReadEvents(body, Patience)
	defer events.Close()
	for first := true; ; first = false {
		_, data, err := events.Next()
		if err != nil {
			return err
		}
		var u Update
		if err := json.Unmarshal(data, &u); err != nil {
			return fmt.Errorf("read an update: %w", err)
		}
		if !u.fits(len(request.Parts), first) {
			return errors.New("it sent other parts than were asked for")
		}
		if err := receive(u); err != nil {
			return err
		}
	}
}

func (u Update) fits(parts int, first bool) bool {
	for i, r := range u.Readings {
		if r.Part < 0 || r.Part >= parts || !(r.Bound >= 0) || first && r.Part != i {
			return false
		}
	}
	return !first || len(u.Readings) == parts
}
