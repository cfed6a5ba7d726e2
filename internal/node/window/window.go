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
		days = fields[0]
		fields = fields[1:]
	}
	if len(fields) < 1 || len(fields) > 2 {
		return w, errors.New("it needs one span of time")
	}
	var err error
	if w.days, err = parseDays(days); err != nil {
		return w, err
	}
	if w.start, w.end, err = parseSpan(fields[0]); err != nil {
		return w, err
	}
	if len(fields) == 2 {
		if w.zone, err = time.LoadLocation(fields[1]); err != nil {
			return w, fmt.Errorf("this machine does not know the time zone %.40q", fields[1])
		}
	}
	return w, nil
}

// parseDays reads days and ranges of days, such as "Mon-Thu,Sat".
func parseDays(text string) (days [7]bool, err error) {
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first := weekday(from)
		last := weekday(to)
		if first < 0 || last < 0 {
			return days, fmt.Errorf("%.20q is not a day or a range of days", item)
		}
		count := (last-first+7)%7 + 1 // a range may run over the end of the week
		for offset := range count {
			days[(first+offset)%7] = true
		}
	}
	return days, nil
}

// parseSpan reads "HH:MM-HH:MM".
func parseSpan(text string) (start, end time.Time, err error) {
	from, to, _ := strings.Cut(strings.Replace(text, "-24:00", "-00:00", 1), "-")
	start, startErr := time.Parse("15:04", from)
	end, endErr := time.Parse("15:04", to)
	if startErr != nil || endErr != nil {
		return start, end, fmt.Errorf("%.20q is not a span of time", text)
	}
	return start, end, nil
}

// weekday returns a day's number, or -1.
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
	year, month, today := now.In(w.zone).Date()
	at := func(day int, clock time.Time) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), 0, 0, w.zone)
	}
	// Yesterday's span may reach into today.
	for day := today - 1; ; day++ {
		start := at(day, w.start)
		end := at(day, w.end)
		if !w.end.After(w.start) {
			end = at(day+1, w.end)
		}
		opensThatDay := w.days[time.Date(year, month, day, 12, 0, 0, 0, time.UTC).Weekday()]
		if !opensThatDay || !now.Before(end) {
			continue
		}
		if now.Before(start) {
			return start
		}
		return time.Time{}
	}
}
