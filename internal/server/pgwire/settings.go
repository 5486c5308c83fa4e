package pgwire

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hitherto-db/hitherto/internal/base/refusal"
	"github.com/hitherto-db/hitherto/internal/query"
	"github.com/hitherto-db/hitherto/internal/recency"
	"github.com/hitherto-db/hitherto/internal/recency/report"
	"github.com/hitherto-db/hitherto/internal/schema"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgcatalog"
	"github.com/hitherto-db/hitherto/internal/server/pgwire/pgsql"
	"github.com/hitherto-db/hitherto/internal/sql/pgfunc"
)

const maxSettings = 1000

// alerting is the hitherto.report under which a query makes no report, but has a notice if a source is behind.
const alerting = "alert"

// setting describes one that the server knows.
type setting struct {
	name, fallback, about string
	// reported is set if the client is told of each change.
	reported bool
	// check returns the value that is kept for one that is given. With nil, any is kept.
	check func(value string) (string, error)
}

func oneOf(values ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		if value = schema.FoldCase(value); !slices.Contains(values, value) {
			return "", errorf(badValue, "it takes %s", strings.Join(values, ", "))
		}
		return value, nil
	}
}

func onOrOff(value string) (string, error) {
	on, err := pgfunc.ParseBool(value)
	if err != nil {
		return "", errorf(badValue, "it takes on or off")
	}
	return map[bool]string{true: "on", false: "off"}[on], nil
}

// only is the check of a switch that cannot be moved.
func only(state, why string) func(string) (string, error) {
	return func(value string) (string, error) {
		if value, _ := onOrOff(value); value != state {
			return "", errorf(notSupported, "%s", why)
		}
		return state, nil
	}
}

func fixed(string) (string, error) { return "", errorf(fixedSetting, "it cannot be changed") }

func number(value string) (string, error) {
	if _, err := strconv.ParseInt(value, 10, 64); err != nil {
		return "", errorf(badValue, "it takes a whole number")
	}
	return value, nil
}

// spellings is the check of a setting that has one value here. Another would change answers.
func spellings(kept string, others ...string) func(string) (string, error) {
	return func(value string) (string, error) {
		for word := range strings.SplitSeq(schema.FoldCase(value), ",") {
			word = strings.TrimSpace(word)
			if word != schema.FoldCase(kept) && !slices.Contains(others, word) {
				return "", errorf(notSupported, "it is always %s here", kept)
			}
		}
		return kept, nil
	}
}

func intervalStyle(value string) (string, error) {
	value = schema.FoldCase(value)
	if value != "postgres" && value != "iso_8601" {
		return "", errorf(notSupported, "it takes postgres or iso_8601")
	}
	return value, nil
}

func floatDigits(value string) (string, error) {
	n, err := strconv.Atoi(value)
	if err == nil && n < 1 {
		return "", errorf(notSupported, "floats are always sent exactly; use round()")
	}
	return number(value)
}

// searchPath takes any in which a bare name means what it always does. A dump sets an empty one, and has no bare names.
func searchPath(value string) (string, error) {
	for name := range strings.SplitSeq(schema.FoldCase(value), ",") {
		name = strings.Trim(name, ` "`)
		if name == pgcatalog.Schema || value == "" {
			return value, nil
		} else if name == "hitherto" || name == "information_schema" {
			break
		}
	}
	return "", errorf(notSupported,
		"a name with no schema is always looked for in %s; write any other schema before the name", pgcatalog.Schema)
}

var plainLocale = spellings("C", "posix", "c.utf-8", "c.utf8")

var isolation = oneOf("read uncommitted", "read committed", "repeatable read", "serializable")

var knownSettings = func() map[string]setting {
	list := []setting{
		{name: "hitherto.max_staleness", about: "An answer has every upload that is older than this"},
		{name: "hitherto.target_latency", about: "The freshest snapshot is taken that is predicted to be this quick"},
		{name: "hitherto.after", fallback: "0", check: number, about: "An answer includes this seq"},
		{name: "hitherto.as_of", about: "Queries read the database as it was at this time or seq"},
		{
			name: "hitherto.report", fallback: alerting, check: oneOf(alerting, "joint", "single", "all", "off"),
			about: "Which sources every query reports on",
		},
		{
			name: "hitherto.outliers", fallback: "robust", check: oneOf("robust", "zscore"),
			about: "The rule for exceptional sources",
		},
		{
			name: "hitherto.list", fallback: "-1", check: number,
			about: "How many sources of each kind the session's tables hold, or -1 for all",
		},
		{name: "hitherto.wait_through", about: "A query waits until its sources have reported through this time"},
		{
			name: "hitherto.wait_final", fallback: "off", check: onOrOff,
			about: "A query waits until its answer is final",
		},
		{
			name: "hitherto.allow_incomplete", fallback: "off", check: onOrOff,
			about: "After waiting in vain, a query is answered with a warning",
		},
		{name: "hitherto.timeout", about: "How long a statement may take, if not statement_timeout"},
		{
			name: "hitherto.engine", fallback: "local", check: oneOf("local", "trino"),
			about: "What runs the queries that read tables",
		},
		{
			name: "hitherto.priority", fallback: "normal", check: oneOf("low", "normal", "high"),
			about: "Which writes are slowed first when the server cannot keep up",
		},
		{
			name: "hitherto.restoring", fallback: "off", check: onOrOff,
			about: "For a dump: definitions are not translated, and COPY moves no recency",
		},
		{
			name: "hitherto.progressive", fallback: "off",
			check: only("off", "this protocol has one answer to a query; use target_latency, or HTTP"),
		},
		{name: "statement_timeout", fallback: "0", about: "How long a statement may take, or 0 for the server's limit"},
		{
			name: "TimeZone", fallback: "UTC", reported: true,
			about: "The zone in which times are read, shown and truncated", check: func(value string) (string, error) {
				_, err := pgfunc.LoadZone(value)
				return value, err
			},
		},
		{name: "default_transaction_isolation", fallback: "read committed", check: isolation},
		{name: "transaction_isolation", check: isolation},
		{name: "default_transaction_read_only", fallback: "off", reported: true, check: onOrOff},
		{name: "transaction_read_only", check: onOrOff},
		{name: "client_min_messages", fallback: "notice"},
		{name: "application_name", reported: true},
		{name: "search_path", fallback: pgcatalog.Schema, check: searchPath},
		{name: "extra_float_digits", fallback: "1", check: floatDigits},
		{
			name: "DateStyle", fallback: "ISO, MDY", reported: true,
			check: spellings("ISO, MDY", "iso", "mdy", "us", "noneuro", "noneuropean"),
		},
		{name: "IntervalStyle", fallback: "postgres", reported: true, check: intervalStyle},
		{name: "bytea_output", fallback: "hex", check: spellings("hex")},
		{name: "lc_monetary", fallback: "C", check: plainLocale},
		{name: "lc_numeric", fallback: "C", check: plainLocale},
		{name: "lc_time", fallback: "C", check: plainLocale},
		{name: "lc_collate", fallback: "C", check: fixed},
		{name: "lc_ctype", fallback: "C.UTF-8", check: fixed},
		{name: "transform_null_equals", fallback: "off", check: only("off", "write IS NULL")},
		{name: "array_nulls", fallback: "on", check: only("on", `write "NULL" in quotes for the word`)},
		{
			name: "standard_conforming_strings", fallback: "on", reported: true,
			check: only("on", "a backslash is an escape only in E'…'"),
		},
		{name: "client_encoding", fallback: "UTF8", reported: true, check: func(value string) (string, error) {
			if !pgsql.IsUTF8(value) {
				return "", errorf(notSupported, "the only encoding is UTF8")
			}
			return "UTF8", nil
		}},
		{name: "server_version", fallback: pgcatalog.Version, reported: true, check: fixed},
		{name: "server_version_num", fallback: pgcatalog.VersionNumber, check: fixed},
		{name: "server_encoding", fallback: "UTF8", reported: true, check: fixed},
		{name: "integer_datetimes", fallback: "on", reported: true, check: fixed},
		{name: "is_superuser", fallback: "off", reported: true, check: fixed},
		{name: "in_hot_standby", fallback: "off", reported: true, check: fixed},
		{name: "session_authorization", fallback: pgcatalog.Database, reported: true, check: fixed},
		{name: "max_identifier_length", fallback: strconv.Itoa(schema.MaxNameBytes), check: fixed},
		{name: "max_index_keys", fallback: "32", check: fixed},
	}
	// Drivers and dumps set these, which mean nothing here.
	for name := range strings.FieldsSeq(
		`lock_timeout idle_in_transaction_session_timeout idle_session_timeout transaction_timeout synchronous_commit
		check_function_bodies xmloption row_security default_tablespace default_table_access_method
		escape_string_warning jit geqo work_mem lc_messages`) {
		list = append(list, setting{name: name})
	}
	byName := map[string]setting{}
	for _, s := range list {
		byName[schema.FoldCase(s.name)] = s
	}
	return byName
}()

// settings are a session's values, by folded name. The maps are never changed, so a copy is a savepoint.
type settings struct {
	// local values last to the end of the transaction, and first ones are those that the client connected with.
	local, session, first map[string]string
	// options is what they come to for a query. Each change makes another, so it also tells whether there was one.
	options *options
}

type options struct {
	request query.Request
	timeout time.Duration
}

// derive follows a change of the maps.
func (s *settings) derive() (err error) {
	s.options = &options{}
	s.options.request, s.options.timeout, err = s.parse(time.Now())
	return err
}

// keep drops the session's values, and the local ones that are not wanted.
func (s *settings) keep(session bool, local func(name string) bool) {
	if !session {
		s.session = nil
	}
	s.local = maps.Clone(s.local)
	maps.DeleteFunc(s.local, func(name, _ string) bool { return !local(name) })
	_ = s.derive() // each value was checked by itself
}

func noName(string) bool { return false }

// request returns the options of a query.
func (s settings) request(now func() time.Time) (query.Request, time.Duration, error) {
	if s.options.request.WaitThrough != nil || s.options.request.AsOf != nil { // it may be counted from now
		return s.parse(now())
	}
	return s.options.request, s.options.timeout, nil
}

// startSettings takes those of a client's first packet.
func startSettings(parameters map[string]string) (s settings, err error) {
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if name == "user" || name == "database" {
			continue
		}
		// A driver takes the encoding from its machine's locale, and is told what holds.
		err := s.set(pgsql.Set{Name: name, Value: new(parameters[name])})
		if err != nil && name != "client_encoding" {
			return s, err
		}
	}
	s.first, s.session =
		with(s.session, "session_authorization", new(cmp.Or(parameters["user"], pgcatalog.Database))), nil
	return s, s.derive()
}

func with(values map[string]string, name string, value *string) map[string]string {
	changed := map[string]string{}
	if maps.Copy(changed, values); value == nil {
		delete(changed, name)
	} else {
		changed[name] = *value
	}
	return changed
}

func (s settings) lookup(name string) (value string, ok bool) {
	for _, values := range [...]map[string]string{s.local, s.session, s.first} {
		if value, ok := values[name]; ok {
			return value, true
		}
	}
	if name == "transaction_isolation" || name == "transaction_read_only" {
		return s.lookup("default_" + name)
	}
	known, ok := knownSettings[name]
	return known.fallback, ok
}

func (s settings) get(name string) string {
	value, _ := s.lookup(name)
	return value
}

func (s settings) restoring() bool { return s.get("hitherto.restoring") == "on" }

func errNoSetting(name string) error {
	return errorf(noObject, "there is no setting %s; SHOW ALL lists them", refusal.Excerpt(name))
}

// set changes nothing if it fails.
func (s *settings) set(c pgsql.Set) (err error) {
	next, value := *s, c.Value
	known, isKnown := knownSettings[c.Name]
	switch {
	case c.Name == "":
		s.keep(false, func(name string) bool { return strings.HasPrefix(name, "transaction_") })
		return nil
	// Programs keep values of their own under names with a dot.
	case !isKnown && (!strings.Contains(c.Name, ".") || strings.HasPrefix(c.Name, "hitherto.")):
		return errNoSetting(c.Name)
	case len(s.local)+len(s.session) >= maxSettings && !isKnown:
		return errorf(limitExceeded, "a session has at most %d settings", maxSettings)
	case value != nil && known.check != nil:
		value = new(string)
		if *value, err = known.check(*c.Value); err != nil {
			return errorf(describe(err, "").state, "%s cannot be %s: %v", known.name, refusal.Excerpt(*c.Value), err)
		}
	case value == nil && c.Local:
		value = new(settings{first: s.first}.get(c.Name))
	}
	if c.Local || strings.HasPrefix(c.Name, "transaction_") {
		next.local = with(s.local, c.Name, value)
	} else {
		next.local, next.session = with(s.local, c.Name, nil), with(s.session, c.Name, value)
	}
	if err := next.derive(); err != nil {
		return err
	}
	*s = next
	return nil
}

func (s settings) parse(now time.Time) (query.Request, time.Duration, error) {
	after, _ := strconv.ParseInt(s.get("hitherto.after"), 10, 64) // both were checked
	list, _ := strconv.Atoi(s.get("hitherto.list"))
	mode := report.Mode(s.get("hitherto.report"))
	if mode == alerting {
		mode = report.Off
	}
	request, timeout, err := query.Settings{
		MaxStaleness: s.duration("hitherto.max_staleness"), TargetLatency: s.duration("hitherto.target_latency"),
		Timeout: cmp.Or(s.duration("hitherto.timeout"), s.duration("statement_timeout")),
		Engine:  query.Engine(s.get("hitherto.engine")), Priority: s.get("hitherto.priority"),
		TimeZone: s.get("timezone"), WaitThrough: s.get("hitherto.wait_through"), AsOf: s.get("hitherto.as_of"),
		WaitFinal:       s.get("hitherto.wait_final") == "on",
		AllowIncomplete: s.get("hitherto.allow_incomplete") == "on", After: schema.Seq(after),
		Report: report.Options{Mode: mode, Outliers: recency.OutlierRule(s.get("hitherto.outliers")), List: list},
	}.Request(now)
	request.Warn = s.get("hitherto.report") == alerting
	return request, timeout, err
}

// duration also takes PostgreSQL's spellings: 5 min, and for its own setting a bare number of milliseconds.
func (s settings) duration(name string) string {
	text := strings.ReplaceAll(s.get(name), " ", "")
	if name == "statement_timeout" && strings.Trim(text, "0123456789") == "" && text != "" {
		return text + "ms"
	}
	if minutes, ok := strings.CutSuffix(text, "min"); ok {
		return minutes + "m"
	}
	return text
}

func (s settings) list() (list []pgcatalog.Setting) {
	for _, name := range slices.Sorted(maps.Keys(knownSettings)) {
		list = append(list, pgcatalog.Setting{
			Name: knownSettings[name].name, Value: s.get(name), About: knownSettings[name].about,
		})
	}
	return list
}
