package client

import (
	"context"
	"net/http"
	"time"
)

// Token describes a token, but for its secret.
type Token struct {
	Name string `json:"name"`
	// Role is "admin", "read" or "write".
	Role string `json:"role"`
	// A read or a write token may be limited to one Source, or to the Sources that match a LIKE pattern,
	// and to the Tables that match such patterns, with commas between them.
	Source  string    `json:"source,omitempty"`
	Sources string    `json:"sources,omitempty"`
	Tables  string    `json:"tables,omitempty"`
	Created time.Time `json:"created"`
	// Expires is zero for never. CreateToken also takes ExpiresIn, which counts by the server's clock.
	Expires   time.Time     `json:"expires,omitzero"`
	ExpiresIn time.Duration `json:"-"`
	// A restore leaves each token Suspended, until it is resumed.
	Suspended bool `json:"suspended,omitempty"`
}

func tokenPath(name string) string { return "/v1/tokens/" + segment(name) }

// CreateToken returns the secret of a new token, which the server does not keep.
// From its first token on, a server needs one.
func (c *Client) CreateToken(ctx context.Context, t Token) (secret string, err error) {
	request := struct {
		Role    string `json:"role"`
		Source  string `json:"source,omitempty"`
		Sources string `json:"sources,omitempty"`
		Tables  string `json:"tables,omitempty"`
		Expires string `json:"expires,omitempty"`
	}{t.Role, t.Source, t.Sources, t.Tables, ""}
	if t.ExpiresIn != 0 {
		request.Expires = t.ExpiresIn.String()
	} else if !t.Expires.IsZero() {
		request.Expires = t.Expires.Format(time.RFC3339Nano)
	}
	reply, err := call[struct{ Token string }](ctx, c, http.MethodPut, tokenPath(t.Name), nil, request)
	return reply.Token, err
}

// RevokeToken removes a token, and ends the requests, watches and sessions that use it.
func (c *Client) RevokeToken(ctx context.Context, name string) error {
	return c.command(ctx, http.MethodDelete, tokenPath(name), nil, nil)
}

// Resumption says which tokens to resume: those with some Names, or All.
type Resumption struct {
	Names []string `json:"names,omitempty"`
	All   bool     `json:"all,omitempty"`
}

// ResumeTokens lets in again tokens that a restore has suspended, and returns how many.
func (c *Client) ResumeTokens(ctx context.Context, which Resumption) (int, error) {
	reply, err := call[struct{ Resumed int }](ctx, c, http.MethodPost, "/v1/resume-tokens", nil, which)
	return reply.Resumed, err
}

// Tokens lists them.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	reply, err := call[struct{ Tokens []Token }](ctx, c, http.MethodGet, "/v1/tokens", nil, nil)
	return reply.Tokens, err
}
