// Times of day and dates, in the browser's language and time zone. A time is in seconds from 1970.

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, options);
  return (time) => format.format(1000 * time);
}

const MINUTES = { hour: "numeric", minute: "2-digit" };
const DAY = { month: "short", day: "numeric" };

export const TIME_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
export const timeOfDay = formatter({ ...MINUTES, second: "2-digit" });
export const hourAndMinute = formatter(MINUTES);
export const shortDay = formatter(DAY);
export const longDay = formatter({ weekday: "short", ...DAY });
export const dayAndTime = (time) => `${shortDay(time)}, ${timeOfDay(time)}`;

// As a date field has it: 2027-01-15.
export function dayOf(time) {
  const date = new Date(1000 * time);
  return new Date(date - 60000 * date.getTimezoneOffset()).toISOString().slice(0, 10);
}

// As a time field has it: 03:00.
export const clockOf = (time) => new Date(1000 * time).toTimeString().slice(0, 5);

export const today = () => dayOf(Date.now() / 1000);
export const isToday = (time) => dayOf(time) === today();

// Days are counted on the calendar, since one may have 23 or 25 hours.
export function timeAt(day, clock = "00:00", daysLater = 0) {
  const date = new Date(`${day}T${clock}`);
  return date.setDate(date.getDate() + daysLater) / 1000;
}
