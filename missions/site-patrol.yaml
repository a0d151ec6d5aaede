# Patrol a yard, answer its gate alarm, and report and follow anyone inside. See docs/site-patrol.md.
version: 1
name: site-patrol
params:
  webhook: http://127.0.0.1:8080
driver: {type: sim, aircraft: copter, site: sites/yard.geojson}
home: sites/yard.geojson#home
safety:
  fence: {area: sites/yard.geojson#fence, ceiling: 20}
targets:
  intruder: {any: [person]}
events:
  alarm: {position: position}
tree:
  - takeoff: 6
  - selector:
      resume: true
      children:
        - - inside: {target: intruder, area: sites/yard.geojson#zone, for: 2}
          - notify: {message: "Intruder at $track.lat, $track.lon", webhook: $webhook}
        - cooldown:
            duration: 60
            do:
              - inside: {target: intruder, area: sites/yard.geojson#zone, for: 2, once: true}
              - follow: {target: intruder, distance: 9, duration: 10, search: 0}
        - - event: alarm
          - goto: $alarm.position
          - hover: 2
          - snapshot: alarm
        - patrol: sites/yard.geojson#perimeter
  - return_home
  - land
expect:
  status: success
  collisions: 0
  duration_s: {max: 240}
  events:
    - {kind: snapshot, message: alarm, inside: {centre: sites/yard.geojson#alarm, radius: 2}, by: 50}
    - {kind: notify, count: 1}
    - {kind: notify, inside: {centre: [8, 30], radius: 8}, after: 40}
    - {kind: activity, message: Track}
    - {kind: waypoint, count: 4}
