package httpapi

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/client"
	"github.com/hitherto-db/hitherto/internal/base/duration"
	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/db"
	"github.com/hitherto-db/hitherto/internal/db/access"
	"github.com/hitherto-db/hitherto/internal/schema"
)

// audience is who may use a route, besides admins. So its zero value is the narrowest.
type audience struct {
	roles []access.Role
	// limited is set if tokens with a limit may use the route. Its handler must then read only through dbFor.
	limited bool
	// public routes tell nothing of the data.
	public bool
	// protocol is set for the routes of collectors.
	protocol *protocol
}

var (
	admins           = audience{}
	unlimitedReaders = audience{roles: []access.Role{access.Read}}
	readers          = audience{roles: []access.Role{access.Read}, limited: true}
	writers          = audience{roles: []access.Role{access.Write}, limited: true}
	holders          = audience{roles: []access.Role{access.Read, access.Write}, limited: true}
	public           = audience{public: true}
)

// grantOf is not for a public route, which has none.
func grantOf(r *http.Request) access.Grant { return access.From(r.Context()) }

// dbFor returns the database as a request's token sees it.
func (a *api) dbFor(r *http.Request) *db.DB { return a.db.For(grantOf(r)) }

func bearer(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

// admitter returns a request as it is to be served, and a function for when it has been.
type admitter func(*http.Request, route) (_ *http.Request, done func(), _ error)

// admitByTokens gives a request its grant, and ends it if its token is revoked.
func (a *api) admitByTokens(r *http.Request, route route) (*http.Request, func(), error) {
	secret := bearer(r)
	if secret == "" && route.audience.protocol != nil {
		secret = collectorSecret(r)
	}
	pass, err := a.db.Admit(r.Context(), secret, arrivedLocally(r))
	if err == nil && pass.Role == "" {
		err = checkLocal(r)
	}
	if err == nil && !pass.Is(route.audience.roles...) {
		err = pass.Need(route.method+" "+route.path, route.audience.roles...)
	}
	if err == nil && pass.Limit().Any() && !route.audience.limited {
		err = refusal.Errorf(refusal.Denied, "%s %s is not for token %q, which sees only a part of the database",
			route.method, route.path, pass.Name)
	}
	if err != nil {
		return r, nil, err
	}
	ctx, cancel := context.WithCancelCause(access.With(r.Context(), pass.Grant))
	stop := context.AfterFunc(pass.Life, func() { cancel(context.Cause(pass.Life)) })
	return r.WithContext(ctx), func() {
		stop()
		cancel(nil)
	}, nil
}

var origins = http.NewCrossOriginProtection()

// checkOrigin refuses the pages of other sites. The library lets them GET, which can be costly, and can be timed.
func checkOrigin(r *http.Request) error {
	asPost := *r
	if asPost.Method = http.MethodPost; origins.Check(&asPost) != nil {
		return refusal.Errorf(refusal.Denied, "pages of another origin cannot use this server")
	}
	return nil
}

func (a *api) tokens(http.ResponseWriter, *http.Request) (any, error) {
	list := []client.Token{}
	for _, t := range a.db.Tokens() {
		list = append(list, client.Token{
			Name: t.Name, Role: string(t.Role), Source: t.Source, Sources: t.Sources, Created: t.Created.In(time.UTC),
			Tables: t.Tables, Expires: t.Expires.UTC(), Suspended: t.Suspended,
		})
	}
	return map[string][]client.Token{"tokens": list}, nil
}

type tokenRequest struct {
	Role    access.Role `json:"role"`
	Source  string      `json:"source"`
	Sources string      `json:"sources"`
	Tables  string      `json:"tables"`
	Expires string      `json:"expires"`
}

// expiry reads a time, or how long from now. It gives the zero time for none.
func (sent tokenRequest) expiry(now time.Time) (time.Time, error) {
	if sent.Expires == "" {
		return time.Time{}, nil
	}
	if life, err := duration.Parse(sent.Expires); err == nil {
		return now.Add(life), nil
	}
	micros, ok := schema.ParseTime([]byte(sent.Expires), nil)
	at := time.UnixMicro(micros)
	if ok && !at.IsZero() {
		return at, nil
	}
	return time.Time{}, badRequest("expires: %s is not a duration such as 90d, or a time such as 2030-01-01T00:00:00Z",
		refusal.Excerpt(sent.Expires))
}

func (a *api) createToken(w http.ResponseWriter, r *http.Request, sent tokenRequest) (any, error) {
	w.Header().Set("Cache-Control", "no-store")
	expires, err := sent.expiry(a.db.Now())
	if err != nil {
		return nil, err
	}
	secret, err := a.db.CreateToken(r.Context(), access.Grant{
		Name: r.PathValue("name"), Role: sent.Role, Source: sent.Source, Sources: sent.Sources,
		Tables: sent.Tables, Expires: expires,
	})
	if err == nil {
		a.log.Info("a token was made", "name", r.PathValue("name"), "role", sent.Role, "by", grantOf(r).Name)
	}
	return map[string]string{"token": secret}, err
}

func (a *api) revokeToken(_ http.ResponseWriter, r *http.Request) (any, error) {
	err := a.db.RevokeToken(r.Context(), r.PathValue("name"))
	if err == nil {
		a.log.Info("a token was revoked", "name", r.PathValue("name"), "by", grantOf(r).Name)
	}
	return struct{}{}, err
}

func (a *api) resumeTokens(_ http.ResponseWriter, r *http.Request, sent client.Resumption) (any, error) {
	if sent.All == (len(sent.Names) > 0) {
		return nil, badRequest("give either names, or all")
	}
	resumed, err := a.db.ResumeTokens(r.Context(), sent.Names)
	if err == nil {
		a.log.Info("tokens were resumed", "count", resumed, "names", sent.Names, "by", grantOf(r).Name)
	}
	return map[string]int{"resumed": resumed}, err
}
