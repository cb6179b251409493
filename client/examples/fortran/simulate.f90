! A projectile with air drag should land 60 m away, 2.5 s after it is thrown. Reads its starting
! velocity, and prints the gradient of the squared miss.
program simulate
  use iso_fortran_env, only: real64
  implicit none
  real(real64), parameter :: h = 1d-5
  real(real64) :: velocity(2)

  read (*, *) velocity
  print *, (miss(velocity + [h, 0d0]) - miss(velocity - [h, 0d0]))/(2*h), &
           (miss(velocity + [0d0, h]) - miss(velocity - [0d0, h]))/(2*h)

contains

  real(real64) function miss(start)
    real(real64), intent(in) :: start(2)
    real(real64), parameter :: dt = 1d-3, drag = 5d-3, gravity(2) = [0d0, -9.81d0]
    real(real64) :: position(2), v(2)
    integer :: i

    position = 0
    v = start
    do i = 1, 2500
      v = v + dt*(gravity - drag*norm2(v)*v)
      position = position + dt*v
    end do
    miss = sum((position - [60d0, 0d0])**2)
  end function
end program
