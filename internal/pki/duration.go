package pki

import (
	"fmt"
	"regexp"
	"strconv"
	"time"
)

// Calendar units. A year is 365 days.
const (
	Day  = 24 * time.Hour
	Year = 365 * Day
	// MaxDuration is the longest duration that ParseDuration accepts.
	MaxDuration = 100 * Year
)

// durationParts captures the years, the days and the rest. Each is optional.
var durationParts = regexp.MustCompile(`^(?:(\d{1,6}(?:\.\d{1,6})?)y)?(?:(\d{1,6}(?:\.\d{1,6})?)d)?(\d.*)?$`)

// ParseDuration reads a positive duration in Go's units, after optional years
// and days: "10y", "90d", "1d12h", "45m".
func ParseDuration(text string) (time.Duration, error) {
	malformed := fmt.Errorf("%.40q is not a duration; write a number and a unit (y, d, h, m or s), such as \"10y\" or \"1d12h\"", text)
	parts := durationParts.FindStringSubmatch(text)
	if parts == nil || text == "" {
		return 0, malformed
	}
	years, _ := strconv.ParseFloat(parts[1], 64) // 0 when absent
	days, _ := strconv.ParseFloat(parts[2], 64)
	var rest time.Duration
	if parts[3] != "" {
		var err error
		rest, err = time.ParseDuration(parts[3])
		if err != nil {
			return 0, malformed
		}
	}

	// The range is checked in floating point, because a Duration could overflow.
	yearsAndDays := years*float64(Year) + days*float64(Day)
	total := yearsAndDays + float64(rest)
	if total <= 0 || total > float64(MaxDuration) {
		return 0, fmt.Errorf("the duration %.40q must be above zero and at most 100y", text)
	}
	return time.Duration(yearsAndDays) + rest, nil
}

// FormatDuration writes d so that ParseDuration gives it back, in the largest
// unit that divides it.
func FormatDuration(d time.Duration) string {
	units := []struct {
		length time.Duration
		symbol string
	}{
		{length: Year, symbol: "y"},
		{length: Day, symbol: "d"},
		{length: time.Hour, symbol: "h"},
		{length: time.Minute, symbol: "m"},
	}
	for _, unit := range units {
		if d%unit.length == 0 {
			return fmt.Sprintf("%d%s", int64(d/unit.length), unit.symbol)
		}
	}
	return d.String()
}
