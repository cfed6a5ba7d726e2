// Package window reads a weekly maintenance window.
package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Window is a span of the day, on some days of the week. The zero Window is always open.
type Window struct {
	text string
	// days has the days on which the span begins.
	days       [7]bool
	start, end time.Time
	zone       *time.Location
}

// Parse reads "[DAYS] HH:MM-HH:MM [ZONE]", such as "02:00-04:00" or
// "Mon-Thu,Sat 22:00-03:00 Europe/Berlin". The zone defaults to the machine's.
func Parse(text string) (Window, error) {
	w, err := parse(strings.Fields(text))
	if err != nil {
		return Window{}, fmt.Errorf("%w; write a window such as \"02:00-04:00\" or \"Sat,Sun 22:00-03:00 UTC\"", err)
	}
	return w, nil
}

func parse(fields []string) (Window, error) {
	if len(fields) == 0 {
		return Window{}, nil
	}
	w := Window{text: strings.Join(fields, " "), zone: time.Local}
	days := "mon-sun"
	if !strings.Contains(fields[0], ":") {
		days, fields = fields[0], fields[1:]
	}
	if len(fields) < 1 || len(fields) > 2 {
		return w, errors.New("it needs one span of time")
	}
	for span := range strings.SplitSeq(strings.ToLower(days), ",") {
		from, to, ranged := strings.Cut(span, "-")
		if !ranged {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return w, fmt.Errorf("%.20q is not a day or a range of days", span)
		}
		for day := range (last-first+7)%7 + 1 {
			w.days[(first+day)%7] = true
		}
	}
	from, to, _ := strings.Cut(strings.Replace(fields[0], "-24:00", "-00:00", 1), "-")
	var errs [2]error
	w.start, errs[0] = time.Parse("15:04", from)
	w.end, errs[1] = time.Parse("15:04", to)
	if errors.Join(errs[:]...) != nil {
		return w, fmt.Errorf("%.20q is not a span of time", fields[0])
	}
	if len(fields) == 2 {
		var err error
		if w.zone, err = time.LoadLocation(fields[1]); err != nil {
			return w, fmt.Errorf("this machine does not know the time zone %.40q", fields[1])
		}
	}
	return w, nil
}

func weekday(name string) int {
	return slices.IndexFunc([]time.Weekday{0, 1, 2, 3, 4, 5, 6}, func(day time.Weekday) bool {
		full := strings.ToLower(day.String())
		return name == full || name == full[:3]
	})
}

func (w Window) String() string { return w.text }

// Next returns when the window opens, or the zero time if it is open at now.
func (w Window) Next(now time.Time) time.Time {
	if w.text == "" {
		return time.Time{}
	}
	year, month, day := now.In(w.zone).Date()
	at := func(day int, clock time.Time) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, w.zone)
	}
	// Yesterday's span may reach into today.
	for day--; ; day++ {
		start, end := at(day, w.start), at(day, w.end)
		if !w.end.After(w.start) {
			end = at(day+1, w.end)
		}
		switch {
		case !w.days[time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Weekday()] || !now.Before(end):
		case now.Before(start):
			return start
		default:
			return time.Time{}
		}
	}
}
