# Be followed by a Tello, slowly and briefly. Read docs/tello.md first, and use a photo of yourself.
version: 1
name: tello-follow

# After `oavat calibrate`, add: calibration: tello.json
driver: {type: tello}

targets:
  me: {reference: photos/visitor.jpg, kind: person, height: 1.75}

params:
  turn_only: true       # for the first flight. Then: --set turn_only=false
  seconds: 45

safety:
  fence: {radius: 15, ceiling: 2.5}
  min_distance: 2
  top_speed: 0.8
  recover_speed: 0.4
  flight_time: 90
  battery_reserve: 0.3

tree:
  sequence:
    - takeoff: {height: 1.5}
    - follow: {target: me, distance: 3, search: 20, duration: $seconds, turn_only: $turn_only}
    - land
