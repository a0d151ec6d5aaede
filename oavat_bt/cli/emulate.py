"""`oavat emulate`: serve an emulated aircraft on the loopback interface."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from enum import StrEnum
from ipaddress import IPv4Address
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from typer import BadParameter, Option, Typer

from oavat_bt.cli.parameters import SeedOption
from oavat_bt.cli.terminal import stderr, stdout
from oavat_drivers.simulation.emulators.mavlink.faults import AutopilotFault
from oavat_drivers.simulation.emulators.tello.faults import TelloFault

if TYPE_CHECKING:
    from oavat_drivers.sim.site import Site
    from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
    from oavat_drivers.simulation.emulators.tello.firmware import TelloFirmware

FAULT_HELP = "Inject a fault from the start, or SECONDS after takeoff. Repeatable."

FaultT = TypeVar("FaultT", bound=StrEnum)
SimulatorOverridesOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="An option of the simulator, such as world=park."),
]

emulate_app = Typer(
    no_args_is_help=True, help="Emulate an aircraft in the simulator, on the loopback interface only."
)


def _make_port_option(purpose: str) -> Any:
    return Option(min=1, max=65535, metavar="N", help=f"The UDP port {purpose}.")


@emulate_app.command("tello")
def emulate_tello(
    overrides: SimulatorOverridesOption = None,
    seed: SeedOption = 0,
    delay: Annotated[
        float | None, Option(min=0, max=10, metavar="SECONDS", help="Video latency. [default: 0.2 to 0.5]")
    ] = None,
    loss: Annotated[
        float, Option(min=0, max=1, metavar="SHARE", help="Fraction of datagrams to drop.")
    ] = 0.0,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault",
            metavar="NAME[@SECONDS]",
            help=f"{FAULT_HELP} Names: {', '.join(TelloFault)}.",
        ),
    ] = None,
    port: Annotated[int, _make_port_option("that receives commands")] = 9889,
    state_port: Annotated[int, _make_port_option("to which state is sent")] = 8890,
    video_port: Annotated[int, _make_port_option("to which video is sent")] = 11111,
) -> None:
    """Emulate a Tello at 127.0.0.1 until Ctrl-C. The seed determines its gains, camera tilt and wind."""
    from oavat_bt.mission import parse
    from oavat_drivers.plugins import SimOptions, TelloOptions
    from oavat_drivers.simulation.emulators.tello.airframe import AirframeParameters
    from oavat_drivers.simulation.emulators.tello.server import TelloEmulator

    schedule = sorted(_parse_fault(text, TelloFault) for text in faults or ())
    driver_data = {"type": "sim", "aircraft": "tello", "width": 960, "height": 720, "frame_rate": 30}
    sim_options = parse(
        {"driver": driver_data, "tree": "land"},
        overrides=[f"driver.{override}" for override in overrides or ()],
    ).driver
    if not isinstance(sim_options, SimOptions) or sim_options.width % 2 or sim_options.height % 2:
        raise BadParameter("expected driver type `sim`, with an even width and height.", param_hint="--set")
    airframe_parameters = (
        AirframeParameters.from_seed(seed)
        if delay is None
        else replace(AirframeParameters.from_seed(seed), video_delay_s=delay)
    )
    host = IPv4Address("127.0.0.1")
    address = TelloOptions(host=host, port=port, state_port=state_port, video_port=video_port)

    with (
        closing(TelloEmulator(address, sim_options, airframe_parameters, seed, loss)) as emulator,
        suppress(KeyboardInterrupt),
    ):
        stdout.print(f"A Tello is listening. Fly it with: --set driver.host={host} --set driver.port={port}")
        _run_emulator(
            emulator.step, emulator.firmware, emulator.firmware.faults, TelloFault, schedule, sim_options.site
        )


@emulate_app.command("mavlink")
def emulate_mavlink(
    firmware: Annotated[Literal["ardupilot", "px4"], Option(help="The firmware to emulate.")] = "ardupilot",
    overrides: SimulatorOverridesOption = None,
    seed: SeedOption = 0,
    loss: Annotated[
        float, Option(min=0, max=1, metavar="SHARE", help="Fraction of MAVLink messages to drop.")
    ] = 0.0,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault",
            metavar="NAME[@SECONDS]",
            help=f"{FAULT_HELP} Names: {', '.join(AutopilotFault)}.",
        ),
    ] = None,
    port: Annotated[int, _make_port_option("to which MAVLink is sent")] = 14550,
    tcp: Annotated[bool, Option("--tcp", help="Listen for TCP on --port instead of sending UDP.")] = False,
    video_port: Annotated[int, _make_port_option("to which video is sent")] = 5600,
) -> None:
    """Emulate a MAVLink autopilot and its camera at 127.0.0.1 until Ctrl-C."""
    from oavat_bt.mission import parse
    from oavat_drivers.extras import require_extra
    from oavat_drivers.plugins import MavlinkOptions

    require_extra("mavlink", "pymavlink")
    from oavat_drivers.simulation.emulators.mavlink.autopilot import EmulatedAutopilot
    from oavat_drivers.simulation.emulators.mavlink.server import MavlinkEmulator
    from oavat_drivers.simulation.emulators.mavlink.sockets import TcpStream, UdpStream

    schedule = sorted(_parse_fault(text, AutopilotFault) for text in faults or ())
    mission_data = {"driver": {"type": "mavlink", "scene": {"frame_rate": 15}}, "tree": "land"}
    options = parse(
        mission_data, overrides=[f"driver.scene.{override}" for override in overrides or ()]
    ).driver
    assert isinstance(options, MavlinkOptions) and options.scene
    if options.scene.width % 2 or options.scene.height % 2:
        raise BadParameter(
            f"the image size is {options.scene.width}x{options.scene.height}, "
            "but H.264 needs an even width and height.",
            param_hint="--set",
        )
    autopilot = EmulatedAutopilot(firmware, options.scene, seed)
    emulator = MavlinkEmulator(autopilot, (TcpStream if tcp else UdpStream)(port), video_port, seed, loss)
    with closing(emulator), suppress(KeyboardInterrupt):
        stdout.print(
            f"{autopilot.firmware.name} is running. Fly it with: --driver mavlink "
            f"--set driver.connection={'tcp' if tcp else 'udpin'}:127.0.0.1:{port} "
            f"--set driver.video=rtp://127.0.0.1:{video_port}"
        )
        _run_emulator(
            emulator.step, autopilot, autopilot.faults, AutopilotFault, schedule, options.scene.site
        )


@emulate_app.command("unrealcv")
def emulate_unrealcv(
    overrides: SimulatorOverridesOption = None,
    seed: SeedOption = 0,
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The TCP port to listen on.")] = 9000,
) -> None:
    """Serve the simulator over the UnrealCV protocol at 127.0.0.1 until Ctrl-C."""
    from oavat_bt.mission import parse
    from oavat_drivers.plugins import SimOptions
    from oavat_drivers.simulation.emulators.unrealcv.server import UnrealEmulator

    sim_options = parse(
        {"driver": {"type": "sim"}, "tree": "land"},
        overrides=[f"driver.{override}" for override in overrides or ()],
    ).driver
    if not isinstance(sim_options, SimOptions):
        raise BadParameter("expected driver type `sim`.", param_hint="--set")
    with closing(UnrealEmulator(sim_options, port, seed)) as emulator, suppress(KeyboardInterrupt):
        stdout.print(f"UnrealCV is listening. Fly in it with: --driver unrealcv --set driver.port={port}")
        while True:
            emulator.step()


def _run_emulator(
    step: Callable[[], None],
    aircraft: "TelloFirmware | EmulatedAutopilot",
    active_faults: set[FaultT],
    fault_type: type[FaultT],
    schedule: list[tuple[float, FaultT]],
    site: "Site | None",
) -> None:
    """Step the emulator until interrupted, activating scheduled faults and logging phase changes.

    `schedule` is sorted by time in seconds after takeoff. Faults at time 0 are active from the start.
    The clock of a `site` also starts at the takeoff, since a mission connects at an arbitrary time.
    """
    simulation = aircraft.simulation
    if site:
        simulation.is_waiting_for_takeoff = True
        try:
            site.check_fault_names(fault_type, "this emulator")
        except ValueError as error:
            raise BadParameter(str(error), param_hint="--set") from None
    phase, takeoff_time = aircraft.airframe.phase, 0.0
    while True:
        while schedule and schedule[0][0] <= (aircraft.time - takeoff_time if takeoff_time else 0.0):
            active_faults.add(fault := schedule.pop(0)[1])
            stderr.print(f"{aircraft.time:6.1f} s  fault: {fault}", style="red")
        simulation.schedule.update_faults(simulation.time, active_faults, fault_type)
        step()
        if aircraft.airframe.phase is not phase:
            phase, takeoff_time = aircraft.airframe.phase, takeoff_time or aircraft.time
            stderr.print(f"{aircraft.time:6.1f} s  {phase}, collisions {aircraft.airframe.collision_count}")


def _parse_fault(text: str, fault_type: type[FaultT]) -> tuple[float, FaultT]:
    """Parse `NAME` or `NAME@SECONDS` into the time after takeoff and the fault."""
    name, _, time_text = text.partition("@")
    with suppress(ValueError):
        if (time_s := float(time_text or 0)) >= 0:
            return time_s, fault_type(name)
    raise BadParameter(
        f"'{text}' is not NAME or NAME@SECONDS. The names are: {', '.join(fault_type)}.", param_hint="--fault"
    )
